/* A panic aborts, so nothing reads these. They would be an eighth of each binary. */
SECTIONS { /DISCARD/ : { *(.eh_frame) *(.eh_frame_hdr) *(.gcc_except_table*) } } INSERT AFTER .text;
