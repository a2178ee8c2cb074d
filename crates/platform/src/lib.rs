//! Prepares the guest kernel, the initramfs and the platform images.
