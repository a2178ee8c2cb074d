//! Putting fields and checksums into on-disk structures.

pub fn put(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

pub fn put16(bytes: &mut [u8], at: usize, value: u16) {
    put(bytes, at, &value.to_le_bytes());
}

pub fn put32(bytes: &mut [u8], at: usize, value: u32) {
    put(bytes, at, &value.to_le_bytes());
}

/// Puts a number whose halves are kept apart, because the field was once 16 bits wide.
pub fn put_halves(bytes: &mut [u8], low_at: usize, high_at: usize, value: u32) {
    put16(bytes, low_at, value as u16);
    put16(bytes, high_at, (value >> 16) as u16);
}

/// CRC-32C as ext4 uses it: continued from `seed`, and inverted neither before nor after.
pub fn crc(seed: u32, bytes: &[u8]) -> u32 {
    !crc32c::crc32c_append(!seed, bytes)
}
