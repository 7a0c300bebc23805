"""Measure which combinations of triton-ascend, torch, torch_npu and CANN work."""
