SECTIONS {
    /* A module's host code never runs, so neither do the constructors of its globals. */
    /DISCARD/ : { *unit*.o(.init_array .init_array.* .fini_array .fini_array.*) }
}
INSERT BEFORE .text;

SECTIONS {
    .cunest.data : { *(.cunest.data*) }
}
INSERT AFTER .data;

SECTIONS {
    .cunest.bss : { *(.cunest.bss*) }
    cunest_image_end = .;
}
INSERT AFTER .bss;
