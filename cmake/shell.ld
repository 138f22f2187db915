/* Gives the program a segment of its own after all others, where it can grow to any size. */
SECTIONS {
  .onnxc_program ALIGN(0x10000) : { KEEP(*(.onnxc_program)) }
} INSERT AFTER .bss;
