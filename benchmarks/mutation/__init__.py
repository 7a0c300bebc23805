"""The mutation run: does `qualify` block faults planted in the real triton-ascend?"""
