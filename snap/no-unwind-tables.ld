/* A panic aborts and no error carries a backtrace, so nothing reads these. They are an eighth of a binary. */
SECTIONS { /DISCARD/ : { *(.eh_frame) *(.eh_frame_hdr) *(.gcc_except_table*) } } INSERT AFTER .text;
