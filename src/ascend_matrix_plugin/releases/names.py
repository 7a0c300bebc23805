"""Names that all releases share."""

BLOCKS_PARALLEL = "TRITON_ALL_BLOCKS_PARALLEL"
LINK_LIBDEVICE = "TRITON_ENABLE_LIBDEVICE"

COMPILER = "bishengir-compile"
# What all-blocks-parallel adds to the compiler's command line, where it has an effect.
BLOCK_LOOP_OPTION = "--enable-auto-blockify-loop"
# A release expects one of these from the compiler, depending on what the compiler's help text says.
KERNEL_OBJECTS = ("kernel.o", "kernel_reloc.o")
