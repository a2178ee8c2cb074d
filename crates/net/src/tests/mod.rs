//! Several hosts' networks in the real kernel, with namespaces for machines and for guests. These
//! need root.

mod neighbours;
mod passage;
mod rig;
