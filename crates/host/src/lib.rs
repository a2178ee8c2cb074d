//! Runs the instances of one machine.
