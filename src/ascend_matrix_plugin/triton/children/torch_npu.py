"""On the path of processes that a test starts: importing torch_npu puts them on the host executor too."""

from ascend_matrix_plugin.triton.activation import activate_as_parent

activate_as_parent()
