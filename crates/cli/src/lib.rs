//! The client commands of the glac program.
