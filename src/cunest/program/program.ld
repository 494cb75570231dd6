/* Device variables get pages of their own, which the runtime closes while host code runs. */
SECTIONS {
    .cunest.data : ALIGN(CONSTANT(MAXPAGESIZE)) {
        cunest_pages_data = .;
        *(.cunest.data*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        cunest_pages_data_end = .;
    }
}
INSERT AFTER .data;

SECTIONS {
    .cunest.bss : ALIGN(CONSTANT(MAXPAGESIZE)) {
        cunest_pages_bss = .;
        *(.cunest.bss*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
        cunest_pages_bss_end = .;
    }
}
INSERT AFTER .bss;
