//! The hash by which an indexed folder orders its names: "half MD4", over unsigned bytes.
//!
//! A name is taken 32 bytes at a time, as eight words padded with the length that remains, and each
//! batch goes through MD4's three rounds with eight steps in place of sixteen.

/// The number of this hash, in the superblock and in each index.
pub const VERSION: u8 = 1;

struct Round {
    mix: fn(u32, u32, u32) -> u32,
    constant: u32,
    words: [usize; 8],
    shifts: [u32; 4],
}

const ROUNDS: [Round; 3] = [
    Round {
        mix: |x, y, z| (x & y) | (!x & z),
        constant: 0,
        words: [0, 1, 2, 3, 4, 5, 6, 7],
        shifts: [3, 7, 11, 19],
    },
    Round {
        mix: |x, y, z| (x & y) | (x & z) | (y & z),
        constant: 0x5a82_7999,
        words: [1, 3, 5, 7, 0, 2, 4, 6],
        shifts: [3, 5, 9, 13],
    },
    Round {
        mix: |x, y, z| x ^ y ^ z,
        constant: 0x6ed9_eba1,
        words: [3, 7, 2, 6, 1, 5, 0, 4],
        shifts: [3, 9, 11, 15],
    },
];

/// Always even: an index uses the low bit to mark a hash that carries on from the block before.
pub fn hash(name: &[u8], seed: [u32; 4]) -> u32 {
    let mut state = seed;
    for (batch, bytes) in name.chunks(32).enumerate() {
        let padding = u32::from_le_bytes([(name.len() - 32 * batch) as u8; 4]);
        let mut words = [padding; 8];
        for (index, &byte) in bytes.iter().enumerate() {
            words[index / 4] = words[index / 4] << 8 | u32::from(byte);
        }
        let [mut a, mut b, mut c, mut d] = state;
        for round in &ROUNDS {
            for step in 0..8 {
                let input = words[round.words[step]].wrapping_add(round.constant);
                let sum = a.wrapping_add((round.mix)(b, c, d)).wrapping_add(input);
                (a, b, c, d) = (d, sum.rotate_left(round.shifts[step % 4]), b, c);
            }
        }
        state = std::array::from_fn(|i| state[i].wrapping_add([a, b, c, d][i]));
    }
    // The highest even value stands for the end of a folder.
    (state[1] & !1).min(u32::MAX - 3)
}
