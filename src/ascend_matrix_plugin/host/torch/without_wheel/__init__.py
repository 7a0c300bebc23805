"""Our stand-in for torch_npu, where none is installed. Its device tensors are CPU tensors with a mark."""
