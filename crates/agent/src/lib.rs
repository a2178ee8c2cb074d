//! The first process of every Glac guest.
