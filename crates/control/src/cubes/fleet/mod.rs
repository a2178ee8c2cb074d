//! A cube's instances without a key, and the requests that wait for them. There is no I/O here.
//!
//! Each version that should have instances is a *lane*: the one that is serving, and during a deploy
//! the one that is *staged*. That gets the project network's connections once it is warm, so that the
//! cubes which depend on it start against it, and gets requests only when its deployment is committed.
//! With a drive the two cannot run side by side, and the staged one takes over both.
//!
//! Each of a version's regions is scaled by itself. While one has no room, another takes its requests.

mod lane;
mod member;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use glac_host::{Failure, Forward};
use glac_types::{Error, Region, SandboxId};
use tokio::sync::oneshot;

pub use self::lane::Lane;
pub use self::member::{Hearing, Member};
use super::failures::Failures;
use super::record::{Area, Role, Version};
use super::scaler::{self, Demand, Load, Phase};

/// How long a region that had no room is left alone.
const SHUN_FOR: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Fleet {
    pub serving: Option<Lane>,
    pub staged: Option<Staged>,
    /// Oldest first.
    pub members: Vec<Member>,
    /// Each with the region where it arrived.
    pub queue: VecDeque<(Region, oneshot::Sender<Result<Grant, Error>>)>,
}

#[derive(Debug)]
pub struct Staged {
    pub lane: Lane,
    /// How many of its instances must have started, in each region.
    warm: usize,
    /// Set once connections are led to it, or it has failed.
    pub outcome: Option<Result<(), Failure>>,
}

/// What a request is given.
#[derive(Debug)]
pub enum Grant {
    /// A share of this member, which must be [released](Fleet::release). It is `fresh` if the request
    /// had to wait for its start.
    Member { id: SandboxId, version: u32, port: Option<u16>, is_fresh: bool },
    /// Leave to go to the instance of its key.
    Keyed(Arc<Version>),
}

#[derive(Debug)]
pub enum Step {
    Start(Arc<Version>, Role, Area),
    Lead(Forward),
    /// Let it finish its requests, and delete it.
    Dismiss(SandboxId),
    Wait(Option<Instant>),
}

impl Fleet {
    /// It is to have as many instances as are in use now, so that no request notices the change.
    pub fn stage(&mut self, version: Arc<Version>, needs_one: bool) {
        let awake =
            self.members.iter().filter(|it| !it.is_leaving && it.load.phase == Phase::Awake);
        let (rules, is_keyed) = (version.rules(), version.settings.keys.is_some());
        let warm = awake
            .count()
            .div_ceil(version.areas().len())
            .max(needs_one.into())
            .clamp(rules.min, rules.max);
        let warm = if is_keyed { 0 } else { warm };
        self.staged = Some(Staged { lane: Lane::new(version), warm, outcome: None });
    }

    /// Ends a deploy, after which this version is serving.
    pub fn settle_on(&mut self, version: Option<Arc<Version>>) {
        (self.staged, self.serving) = (None, version.map(Lane::new));
    }

    /// The lane that gets requests.
    pub fn front(&self) -> Option<&Lane> {
        match self.live_stage() {
            Some(staged) if self.is_exclusive() => staged.outcome.is_some().then_some(&staged.lane),
            _ => self.serving.as_ref(),
        }
    }

    /// The keyed version that the project network leads to, if that is one.
    pub fn keyed_within(&self) -> Option<Grant> {
        let lane = self.inner().filter(|lane| lane.version.settings.keys.is_some())?;
        Some(Grant::Keyed(lane.version.clone()))
    }

    /// Takes a share of an instance, if one has room.
    pub fn grant(&mut self, region: Region) -> Option<Grant> {
        let (version, area) =
            self.front().map(|lane| (lane.version.clone(), lane.area_for(region)))?;
        if version.settings.keys.is_some() {
            return Some(Grant::Keyed(version));
        }
        let at = scaler::pick(version.rules(), self.members_in(&version, area).map(|it| it.load))?;
        let is_in_lane =
            |it: &&mut Member| it.version == version.number && it.area == area && !it.is_leaving;
        let member = self.members.iter_mut().filter(is_in_lane).nth(at)?;
        member.load.requests += 1;
        let Member { id, version, port, .. } = member;
        Some(Grant::Member { id: id.clone(), version: *version, port: *port, is_fresh: false })
    }

    pub fn release(&mut self, id: &SandboxId, was_upgraded: bool) {
        if let Some(member) = self.member(id) {
            member.load.requests -= 1;
            member.upgraded -= usize::from(was_upgraded);
        }
    }

    /// Gives waiting requests what room there is. `started` has only just become ready.
    pub fn dispatch(&mut self, started: Option<&SandboxId>) {
        let mut full = Vec::new();
        while let Some(at) = self.queue.iter().position(|(region, _)| !full.contains(region)) {
            let Some(mut grant) = self.grant(self.queue[at].0) else {
                full.push(self.queue[at].0);
                continue;
            };
            if let Grant::Member { id, is_fresh, .. } = &mut grant {
                *is_fresh = started == Some(id);
            }
            let (_, waiter) = self.queue.remove(at).expect("it has just been found");
            if let Err(Ok(Grant::Member { id, .. })) = waiter.send(Ok(grant)) {
                self.release(&id, false);
            }
        }
    }

    pub fn refuse_all(&mut self, error: &Error) {
        self.queue.drain(..).for_each(|(_, waiter)| _ = waiter.send(Err(error.clone())));
    }

    pub fn member(&mut self, id: &SandboxId) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.id == *id)
    }

    /// Whether requests wait only for others to finish.
    pub fn is_saturated(&self) -> bool {
        self.front().is_some_and(|it| self.members_of(&it.version).any(Member::is_started))
    }

    /// What to do next, where connections are `led` now, and one `is_knocking` if that is nowhere.
    pub fn next(&mut self, now: Instant, led: Option<&Forward>, is_knocking: bool) -> Step {
        let all = self.serving.iter_mut().chain(self.staged.as_mut().map(|it| &mut it.lane));
        let shunned = all.flat_map(|lane| &mut lane.areas).map(|(_, until)| until);
        let mut rest = shunned.filter_map(|until| (until.take_if(|it| *it <= now), *until).1).min();
        let lanes = self.lanes();
        let scaled = lanes.iter().filter(|it| it.version.settings.keys.is_none());
        for (lane, area) in scaled.flat_map(|lane| lane.open_areas().map(move |area| (lane, area)))
        {
            let Some(new) = self.lacking(lane, area, is_knocking) else { continue };
            match lane.rests_until.filter(|until| *until > now) {
                Some(until) => rest = Some(rest.unwrap_or(until).min(until)),
                None if new.is_pinned => {
                    return Step::Start(lane.version.clone(), Role::Pinned, area);
                }
                None => return Step::Start(lane.version.clone(), Role::Extra, area),
            }
        }
        let forward = self.forward();
        if led != Some(&forward) || (is_knocking && forward != Forward::To(Vec::new())) {
            return Step::Lead(forward);
        }
        let wanted = Vec::from_iter(lanes.iter().map(|lane| lane.version.number));
        if let Some(old) =
            self.members.iter_mut().find(|it| !it.is_leaving && !wanted.contains(&it.version))
        {
            old.is_leaving = true;
            return Step::Dismiss(old.id.clone());
        }
        if self.live_stage().is_some_and(|staged| self.is_warm(staged)) {
            self.staged.iter_mut().for_each(|staged| staged.outcome = Some(Ok(())));
            self.dispatch(None);
        }
        Step::Wait(rest)
    }

    /// Notes that a member that is leaving has crashed or has failed to start, and says whether
    /// that leaves requests with none.
    pub fn fail(&mut self, id: &SandboxId, failure: Failure, now: Instant) -> bool {
        let Some(&mut Member { version, joined_at, .. }) = self.member(id) else { return false };
        if let Some(staged) = self.staged.as_mut().filter(|it| it.lane.version.number == version) {
            staged.outcome.get_or_insert(Err(failure));
        }
        self.rest(version, |failures| failures.add_among_others(joined_at, now))
    }

    /// The same for one that the plan or the host had no room for. A deploy then does without, if it can.
    pub fn refuse(&mut self, version: u32, area: Area, error: &Error, now: Instant) -> bool {
        if let Some(lane) = self
            .lane(version)
            .filter(|lane| error.retryable && lane.open_areas().any(|it| it != area))
        {
            lane.areas
                .iter_mut()
                .filter(|it| it.0 == area)
                .for_each(|it| it.1 = Some(now + SHUN_FOR));
            self.dispatch(None);
            return false;
        }
        match self.staged.as_mut().filter(|it| it.lane.version.number == version) {
            Some(staged) if staged.lane.has_drive() => {
                staged.outcome.get_or_insert(Err(Failure::to_start(error)));
            }
            Some(staged) => staged.warm = 0,
            None => {}
        }
        let mut room_is_coming = false;
        for member in self.members.iter_mut().filter(|it| it.version != version || it.is_leaving) {
            (member.is_in_the_way, room_is_coming) = (true, true);
        }
        self.rest(version, |_| now + Duration::from_secs(1)) && !room_is_coming
    }

    fn rest(&mut self, version: u32, until: impl FnOnce(&mut Failures) -> Instant) -> bool {
        if let Some(lane) = self.lane(version) {
            lane.rests_until = Some(until(&mut lane.failures));
        }
        let front = self.front().filter(|lane| lane.version.number == version);
        front.is_some_and(|lane| self.members_of(&lane.version).next().is_none())
    }

    fn lane(&mut self, version: u32) -> Option<&mut Lane> {
        let mut lanes = self.serving.iter_mut().chain(self.staged.as_mut().map(|it| &mut it.lane));
        lanes.find(|lane| lane.version.number == version)
    }

    fn live_stage(&self) -> Option<&Staged> {
        self.staged.as_ref().filter(|staged| !matches!(staged.outcome, Some(Err(_))))
    }

    fn is_exclusive(&self) -> bool {
        self.live_stage().is_some_and(|staged| staged.lane.has_drive())
            && self.serving.as_ref().is_some_and(Lane::has_drive)
    }

    fn is_warm(&self, staged: &Staged) -> bool {
        let started =
            |area| self.members_in(&staged.lane.version, area).filter(|it| it.is_started());
        staged.outcome.is_some()
            || staged.lane.open_areas().all(|area| started(area).count() >= staged.warm)
    }

    fn lanes(&self) -> Vec<&Lane> {
        let serving = self.serving.iter().filter(|_| !self.is_exclusive());
        serving.chain(self.live_stage().map(|staged| &staged.lane)).collect()
    }

    /// The lane that gets connections.
    fn inner(&self) -> Option<&Lane> {
        let warm = self.live_stage().filter(|staged| self.is_warm(staged));
        warm.map(|staged| &staged.lane).or_else(|| self.front())
    }

    fn members_of(&self, version: &Version) -> impl Iterator<Item = &Member> {
        let number = version.number;
        self.members.iter().filter(move |it| it.version == number && !it.is_leaving)
    }

    fn members_in(&self, version: &Version, area: Area) -> impl Iterator<Item = &Member> {
        self.members_of(version).filter(move |it| it.area == area)
    }

    fn lacking(&self, lane: &Lane, area: Area, is_knocking: bool) -> Option<Load> {
        if lane.has_drive() && self.members.iter().any(|member| member.has_drive) {
            return None;
        }
        let is_this = |other: &Lane| other.version.number == lane.version.number;
        let staged = self.live_stage().filter(|it| is_this(&it.lane) && it.outcome.is_none());
        let is_knocked_at = is_knocking && lane.open_areas().next() == Some(area);
        let needs_one = lane.has_drive() || (is_knocked_at && self.inner().is_some_and(is_this));
        let queued = self.queue.iter().filter(|(region, _)| lane.area_for(*region) == area);
        let demand = Demand {
            queued: if self.front().is_some_and(is_this) { queued.count() } else { 0 },
            at_least: staged.map_or(0, |staged| staged.warm).max(needs_one.into()),
        };
        let loads = Vec::from_iter(self.members_in(&lane.version, area).map(|member| member.load));
        scaler::lacking(lane.version.rules(), &loads, demand)
    }

    /// To the instances that never sleep or, so that connections keep no more of them up, to one.
    fn forward(&self) -> Forward {
        let Some(Lane { version, .. }) = self.inner() else { return Forward::To(Vec::new()) };
        if version.settings.keys.is_some() {
            return Forward::Router;
        }
        let started = self.members_of(version).filter(|it| it.is_started());
        let (pinned, rest): (Vec<_>, Vec<_>) = started.partition(|it| it.load.is_pinned);
        let chosen = if pinned.is_empty() { &rest[..rest.len().min(1)] } else { &pinned };
        Forward::To(chosen.iter().map(|member| member.address).collect())
    }
}
