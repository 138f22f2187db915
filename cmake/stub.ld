/* Gives the program and its code a segment each after all others, where they can grow to any size. */
SECTIONS {
  .onnxc_program ALIGN(0x10000) : { KEEP(*(.onnxc_program)) }
  .onnxc_code ALIGN(0x10000) : { KEEP(*(.onnxc_code)) }
} INSERT AFTER .bss;
