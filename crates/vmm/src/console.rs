//! The guest's serial console: its last lines, for error messages, and its word that it has halted.

use std::collections::VecDeque;

const KEPT_LINES: usize = 3;
const KEPT_FAULT_LINES: usize = 4;
const LONGEST_LINE: usize = 300;

/// How the lines begin that name a fault of the kernel's. Pages of registers come after them.
const FAULTS: [&str; 5] = ["BUG: ", "kernel BUG ", "Oops: ", "RIP: 0010:", "Kernel panic"];

/// Every guest says this as it boots, since none has PCI. It would be taken for the cause of a failure.
const HARMLESS: &str = "PCI: Fatal: No config space access function found";

#[derive(Debug, Default)]
pub struct Console {
    lines: VecDeque<String>,
    fault: Vec<String>,
    partial: Vec<u8>,
}

impl Console {
    /// Takes more output, and says whether the kernel has halted. A VMM does not exit for that.
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let mut halted = false;
        for &byte in bytes {
            if byte == b'\n' {
                let line = String::from_utf8_lossy(&self.partial);
                let line = without_timestamp(&line).to_owned();
                halted |= is_halt(&line);
                self.partial.clear();
                if line == HARMLESS {
                    continue;
                }
                let is_fault = FAULTS.iter().any(|start| line.starts_with(start));
                if is_fault && self.fault.len() < KEPT_FAULT_LINES && !self.fault.contains(&line) {
                    self.fault.push(line.clone());
                }
                self.lines.push_back(line);
                if self.lines.len() > KEPT_LINES {
                    self.lines.pop_front();
                }
            } else if !byte.is_ascii_control() && self.partial.len() < LONGEST_LINE {
                self.partial.push(byte);
            }
        }
        halted
    }

    /// The lines that best explain a stop: a fault's own, else the last few.
    pub fn last_words(&self) -> Vec<String> {
        if self.fault.is_empty() { self.lines.clone().into() } else { self.fault.clone() }
    }
}

fn without_timestamp(line: &str) -> &str {
    line.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map_or(line, |(_, text)| text)
}

fn is_halt(line: &str) -> bool {
    matches!(
        line.strip_prefix("reboot: "),
        Some("System halted" | "Power down" | "Power off not available: System halted instead")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_halt_is_seen_however_it_is_split() {
        let text = b"[    9.1] reboot: System halted\r\n";
        for cut in 0..text.len() {
            let mut console = Console::default();
            assert!(!console.push(&text[..cut]));
            assert!(console.push(&text[cut..]));
        }
    }

    #[test]
    fn a_line_that_only_mentions_a_halt_is_not_one() {
        assert!(!Console::default().push(b"[ 1.0] Killed process 7 (reboot: System halted)\n"));
    }

    #[test]
    fn a_fault_is_told_by_its_cause_and_not_by_its_registers() {
        let mut console = Console::default();
        let place = "RIP: 0010:f+0x1/0x2";
        let registers = "CR2: 0000000000000000\n".repeat(100);
        console.push(format!("[ 1.0] BUG: a fault\n{place}\n{registers}{place}\n").as_bytes());
        assert_eq!(console.last_words(), ["BUG: a fault", place]);
    }

    #[test]
    fn what_every_boot_says_explains_nothing() {
        let mut console = Console::default();
        console.push(b"[    0.6] PCI: Fatal: No config space access function found\r\nother\n");
        assert_eq!(console.last_words(), ["other"]);
    }

    #[test]
    fn a_flood_takes_bounded_room() {
        let mut console = Console::default();
        console.push(&[b'x'; 100_000]);
        console.push(&b"line\n".repeat(10_000));
        assert_eq!(console.lines.len(), KEPT_LINES);
        assert!(console.partial.capacity() <= 2 * LONGEST_LINE);
    }
}
