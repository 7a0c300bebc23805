"""The stack's own torch_npu, over our stubs of CANN."""
