/* A module's host code never runs, so neither do the constructors of its globals. */
SECTIONS {
    /DISCARD/ : { *unit*.o(.init_array .init_array.* .fini_array .fini_array.*) }
}
INSERT BEFORE .text;
