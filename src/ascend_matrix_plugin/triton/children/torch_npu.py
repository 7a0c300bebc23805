"""On the path of processes that a test starts: importing torch_npu puts them on the host executor too."""

from ascend_matrix_plugin.triton.patches import install_as_parent_did

install_as_parent_did()
