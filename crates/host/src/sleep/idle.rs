//! Whether an instance is idle: a rule, with no I/O and no clock.
//!
//! It is given looks at the guest, some eight to each `sleep_after_seconds`. Whatever shows that
//! the guest is in use begins a new *quiet*, and once that has lasted the guest may sleep. Holds, a
//! timer that is near and a notice then only put the sleep off.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use glac_protocol::idleness::{Connection, Holds, Notice, Report};
use glac_types::{SleepRules, WakeForTimers};

use super::Reason;
use super::timers::Timers;

const BUSY_PERCENT: u32 = 2;

/// The guest stays up for an owed timer that is nearer than this.
const NEAR: Duration = Duration::from_secs(5);

/// The quiet after a timer's wake, and the CPU time that shows the timer to have begun real work.
const BRIEF: Duration = Duration::from_secs(2);
const REAL_WORK: Duration = Duration::from_secs(1);

/// How long a new process, or a program whose timer has fired, is watched for.
const STIR: Duration = Duration::from_secs(1);

/// The longest leaves a timer of a minute looking no longer than a heartbeat.
const LOOK_EVERY: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(4));

/// What the host sees of an instance's use, without asking its guest.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub calls: usize,
    /// Those to its awake ports.
    pub connections: usize,
    pub last_ended: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Stay(Reason),
    Announce(Notice),
    Sleep,
}

#[derive(Debug)]
pub struct Idle {
    quiet: Quiet,
    looked_at: Instant,
    /// Those of the last look.
    counts: Option<Counts>,
    starts: Option<u64>,
    timers: Timers,
    /// Each timer that is seen is owed, up to a look that finds no program busy setting one.
    is_owing: bool,
    stirred_at: Option<Instant>,
    was_held: bool,
    /// A connection that it has made. Absent if packets have passed since they were listed.
    outside: Option<Option<SocketAddr>>,
}

#[derive(Debug, Clone, Copy)]
struct Counts {
    cpu: Duration,
    packets: u64,
}

#[derive(Debug)]
struct Quiet {
    since: Instant,
    after: Reason,
    /// Present if a timer's wake began it: the CPU time used since.
    brief: Option<Duration>,
    /// The guest's CPU time at some looks, oldest first.
    samples: VecDeque<(Instant, Duration)>,
    /// Since when nothing but holds, a near timer or a notice has kept it awake.
    ready_since: Option<Instant>,
    notice: Option<Given>,
}

#[derive(Debug, Clone, Copy)]
struct Given {
    at: Instant,
    ends: Instant,
    is_final: bool,
}

impl Usage {
    /// Why it stays awake whatever its guest is doing, if it does.
    pub fn reason(self, rules: &SleepRules) -> Option<Reason> {
        match self {
            Self { calls: 1.., .. } => Some(Reason::Call),
            Self { connections: 1.., .. } => Some(Reason::Connections(self.connections)),
            _ => rules.after.is_none().then_some(Reason::Never),
        }
    }
}

impl Idle {
    pub fn new(now: Instant) -> Self {
        Self {
            quiet: Quiet::new(now, Reason::Woke),
            looked_at: now,
            counts: None,
            starts: None,
            timers: Timers::default(),
            is_owing: true,
            stirred_at: None,
            was_held: false,
            outside: None,
        }
    }

    pub fn woke(&mut self, now: Instant, by_timer: bool) {
        (self.quiet, self.looked_at) = (Quiet::new(now, Reason::Woke), now);
        self.outside = None;
        if by_timer {
            // Not the heartbeats that it has slept through: those are set again only from now on.
            self.timers.owe(now);
            self.quiet.brief = Some(Duration::ZERO);
        } else {
            self.is_owing = true;
        }
    }

    /// The count of packets has come to this by the platform's own probes.
    pub fn discount(&mut self, packets: u64) {
        self.counts = self.counts.map(|counts| Counts { packets, ..counts });
    }

    pub fn timers(&self) -> &Timers {
        &self.timers
    }

    /// Absent: not until the rules change.
    pub fn next_look(&self, rules: &SleepRules, usage: Usage) -> Option<Instant> {
        let window = self.quiet.window(rules.after?);
        let last = self.looked_at.max(usage.last_ended.unwrap_or(self.looked_at));
        let capped = self.quiet.ready_since.map(|since| since + rules.hold_max);
        let moments =
            [Some(self.quiet.since + window), capped, self.quiet.notice.map(|it| it.ends)];
        let regular = last + (window / 8).clamp(LOOK_EVERY.0, LOOK_EVERY.1);
        let is_current = usage.last_ended.is_none_or(|at| at <= self.quiet.since);
        moments.into_iter().flatten().filter(|at| is_current && *at > last).chain([regular]).min()
    }

    /// Whether the next look must list the guest's connections.
    pub fn needs_connections(&self, rules: &SleepRules) -> bool {
        rules.heeds_guest() && self.outside != Some(None)
    }

    /// Takes in what the host has seen. If that gives a reason to stay, no look is needed.
    pub fn note(&mut self, rules: &SleepRules, now: Instant, usage: Usage) -> Option<Reason> {
        let reason = usage.reason(rules);
        let is_in_use = usage.calls + usage.connections > 0;
        let in_use_until = if is_in_use { Some(now) } else { usage.last_ended };
        if let Some(at) = in_use_until.filter(|at| *at > self.quiet.since) {
            self.begin_quiet(at, Reason::Used);
            self.looked_at = self.looked_at.max(at);
        }
        reason
    }

    /// Takes in a look. Its connections are those that cross the link.
    pub fn judge(
        &mut self,
        rules: &SleepRules,
        now: Instant,
        usage: Usage,
        report: &Report,
    ) -> Verdict {
        let in_use = self.note(rules, now, usage);
        let after = rules.after.unwrap_or(BRIEF);
        let activity = self.observe(rules, after, now, report);
        if let Some(reason) = in_use {
            return Verdict::Stay(reason);
        }
        if let Some(Given { ends, is_final: true, .. }) = self.quiet.notice {
            return if now < ends { Verdict::Stay(Reason::Notice) } else { Verdict::Sleep };
        }

        let window = self.quiet.window(after);
        let is_measured = !rules.heeds_guest() || self.quiet.span() >= window / 2;
        let is_young = now < self.quiet.since + window || !is_measured;
        let unready = activity.or(is_young.then_some(self.quiet.after));
        self.quiet.ready_since = unready.is_none().then(|| self.quiet.ready_since.unwrap_or(now));

        let is_capped = self.quiet.is_capped(rules, now);
        let held_until = held_until(now, report.holds);
        let is_held = held_until.is_some_and(|at| now < at + after);
        let held = match report.holds.count {
            _ if is_capped || !is_held => None,
            0 => Some(Reason::Released),
            count => return self.stay(Reason::Held(count), held_until, now, window),
        };
        match unready.or(held).or_else(|| self.hindrance(rules, now)) {
            Some(reason) => self.stay(reason, held_until, now, window),
            None => self.give_notice(rules, now, report.holds, is_capped && is_held),
        }
    }

    /// The next timer that it must be awake for.
    pub fn alarm(&self, rules: &SleepRules) -> Option<Instant> {
        alarm(rules, self.timers.next_owed(), self.timers.next())
    }

    fn begin_quiet(&mut self, at: Instant, after: Reason) {
        (self.quiet, self.is_owing) = (Quiet::new(at, after), true);
    }

    /// Says what in the guest itself shows that it is in use.
    fn observe(
        &mut self,
        rules: &SleepRules,
        after: Duration,
        now: Instant,
        report: &Report,
    ) -> Option<Reason> {
        let gap = now.saturating_duration_since(std::mem::replace(&mut self.looked_at, now));
        let counts =
            Counts { cpu: Duration::from_micros(report.cpu_micros), packets: report.packets };
        let before = self.counts.replace(counts);
        let used = before.map_or(Duration::ZERO, |before| counts.cpu.saturating_sub(before.cpu));
        let is_computing = is_busy(used, gap);
        let has_traffic = before.is_some_and(|before| before.packets != counts.packets);
        self.outside = match &report.connections {
            Some(connections) => {
                Some(connections.iter().find(|it| is_outside(it)).map(|it| it.peer))
            }
            None => self.outside.filter(|_| !has_traffic),
        };

        let is_heeded = rules.heeds_guest() && !self.quiet.notice.is_some_and(|it| it.is_final);
        self.quiet.brief = self.quiet.brief.map(|spent| spent + used);
        match self.quiet.brief {
            _ if !is_heeded => {}
            _ if has_traffic => self.begin_quiet(now, Reason::Packets),
            Some(spent) if spent > REAL_WORK => self.begin_quiet(now, Reason::Computed),
            // With nothing to compare, packets may have passed until now.
            None if before.is_none() => self.begin_quiet(now, self.quiet.after),
            _ => {}
        }
        let percent = self.quiet.sample(now, counts.cpu, after).filter(|_| is_heeded);

        let has_started = self.starts.replace(report.starts).is_some_and(|it| it != report.starts);
        let was_held = std::mem::replace(&mut self.was_held, report.holds.count > 0);
        let is_released = was_held && !self.was_held && !self.quiet.is_capped(rules, now);
        let is_working = percent.is_some() && is_computing && self.quiet.brief.is_none();
        let has_fired = self.timers.update(now, gap, &report.timers);
        self.is_owing |= has_started || is_released || is_working;
        if self.is_owing {
            self.timers.owe(now);
            self.is_owing = report.is_busy;
        }
        let is_calm = !is_computing && !report.is_busy;
        self.stirred_at.take_if(|at| now >= *at + STIR && is_calm);
        if has_started || has_fired {
            self.stirred_at = Some(now);
        }

        let outside = self.outside.flatten().filter(|_| is_heeded).map(Reason::Outside);
        outside.or(percent.map(|percent| Reason::Cpu { percent }))
    }

    /// What puts a sleep off for a moment.
    fn hindrance(&self, rules: &SleepRules, now: Instant) -> Option<Reason> {
        if self.alarm(rules).is_some_and(|at| at < now + NEAR) {
            return Some(Reason::Timer);
        }
        let is_unsettled = self.is_owing || self.stirred_at.is_some();
        (is_unsettled && rules.heeds_guest()).then_some(Reason::Stirring)
    }

    /// A notice outlasts the little that programs do on reading it, or they would read it for ever.
    fn stay(
        &mut self,
        reason: Reason,
        held_until: Option<Instant>,
        now: Instant,
        window: Duration,
    ) -> Verdict {
        self.quiet.notice.take_if(|it| held_until > Some(it.at) || now > it.ends + window + NEAR);
        Verdict::Stay(reason)
    }

    fn give_notice(
        &mut self,
        rules: &SleepRules,
        now: Instant,
        holds: Holds,
        overrides_holds: bool,
    ) -> Verdict {
        let standing = self.quiet.notice.filter(|it| held_until(now, holds) <= Some(it.at));
        match (standing, rules.notice) {
            (Some(Given { ends, .. }), _) if now < ends => Verdict::Stay(Reason::Notice),
            (None, Some(notice)) if holds.listeners > 0 => {
                let is_final = overrides_holds || rules.hold_max.is_zero();
                self.quiet.notice = Some(Given { at: now, ends: now + notice, is_final });
                Verdict::Announce(Notice { in_ms: notice.as_millis() as u64, is_final })
            }
            _ => Verdict::Sleep,
        }
    }
}

impl Quiet {
    fn new(since: Instant, after: Reason) -> Self {
        let samples = VecDeque::new();
        Self { since, after, brief: None, samples, ready_since: None, notice: None }
    }

    /// How long it must last.
    fn window(&self, after: Duration) -> Duration {
        if self.brief.is_some() { after.min(BRIEF) } else { after }
    }

    fn span(&self) -> Duration {
        let ends = self.samples.front().zip(self.samples.back());
        ends.map_or(Duration::ZERO, |(first, last)| last.0 - first.0)
    }

    fn is_capped(&self, rules: &SleepRules, now: Instant) -> bool {
        rules.hold_max.is_zero() || self.ready_since.is_some_and(|at| now >= at + rules.hold_max)
    }

    /// Gives the share of a core that was used over the last window, if that is too much.
    fn sample(&mut self, now: Instant, cpu: Duration, after: Duration) -> Option<u64> {
        let window = self.window(after);
        // However long the window is, a few dozen are kept.
        if let [.., before, last] = self.samples.make_contiguous()
            && last.0 - before.0 < window / 32
        {
            self.samples.pop_back();
        }
        self.samples.push_back((now, cpu));
        while self.samples.get(1).is_some_and(|second| second.0 + window <= now) {
            self.samples.pop_front();
        }
        let (used, span) = (cpu.saturating_sub(self.samples[0].1), self.span());
        is_busy(used, span.max(window / 2)).then(|| (100.0 * used.div_duration_f64(span)) as u64)
    }
}

/// The one of these that an instance is woken for.
pub fn alarm<T>(rules: &SleepRules, next_owed: Option<T>, next: Option<T>) -> Option<T> {
    match rules.timers {
        _ if !rules.heeds_guest() => None,
        WakeForTimers::Owed => next_owed,
        WakeForTimers::All => next,
        WakeForTimers::None => None,
    }
}

fn is_busy(used: Duration, of: Duration) -> bool {
    !used.is_zero() && used >= of * BUSY_PERCENT / 100
}

fn held_until(now: Instant, holds: Holds) -> Option<Instant> {
    let ago = if holds.count > 0 { 0 } else { holds.released_ms_ago? };
    now.checked_sub(Duration::from_millis(ago))
}

/// From outside, connections come only by IPv6.
fn is_outside(connection: &Connection) -> bool {
    let is_inbound = connection.peer.is_ipv6() && connection.is_accepted;
    connection.is_open && !is_inbound && !glac_net::is_inside(connection.peer.ip())
}

#[cfg(test)]
#[path = "idle_tests.rs"]
mod tests;
