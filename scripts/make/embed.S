/* Defines SYMBOL as a string that holds the text of FILE. */
	.section .rodata
	.globl SYMBOL
	.hidden SYMBOL
SYMBOL:
	.incbin FILE
	.byte 0

	.section .note.GNU-stack, "", %progbits
