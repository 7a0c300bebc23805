"""What the kernel tests share: probing, inputs, kernel templates, comparison and tables."""
