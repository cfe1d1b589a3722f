"""Everything but a turn that changes the stored history: adding, erasing, labelling and upgrading it."""
