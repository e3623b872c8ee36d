//! What the server asks of the machine: clocks, randomness and limits.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use leasehold_node::{BootId, Reading};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

pub(crate) fn read_clocks() -> Reading {
    /// Being preempted between the two clocks would look like a step of the wall clock.
    const WIDEST_READING_MICROS: u64 = 200;
    let boot = || {
        let time = Duration::try_from(clock_gettime(ClockId::Boottime));
        time.expect("boot time is not negative").as_micros() as u64
    };
    loop {
        let before = boot();
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let boot_micros = boot();
        if boot_micros - before <= WIDEST_READING_MICROS {
            return Reading { boot_micros, wall_micros: wall.as_micros() as i64 };
        }
    }
}

pub(crate) fn boot_id() -> Result<BootId> {
    const PATH: &str = "/proc/sys/kernel/random/boot_id";
    let text = std::fs::read_to_string(PATH).with_context(|| format!("cannot read {PATH}"))?;
    Ok(BootId(u128::from_str_radix(&text.trim().replace('-', ""), 16).context(PATH)?))
}

pub(crate) fn random<const N: usize>() -> Result<[u64; N]> {
    let mut words = [0; N];
    for word in &mut words {
        *word = getrandom::u64().map_err(|error| anyhow::anyhow!("no randomness: {error}"))?;
    }
    Ok(words)
}

/// The least of the host's memory, the cgroup's limit, and this process's own limits.
pub(crate) fn memory_allowed() -> Result<u64> {
    let (mut system, pid) = (System::new()?, sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_memory();
    let this_process = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(this_process, false, ProcessRefreshKind::nothing());
    let cgroup = system.process(pid).and_then(sysinfo::Process::cgroup_limits);
    let own = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    // These count address space, of which spare capacity and the allocator's gaps take as much again.
    let own = own.into_iter().flatten().map(|address_space| address_space / 2);
    let limits = own.chain(cgroup.map(|limits| limits.total_memory));
    Ok(limits.fold(system.total_memory(), u64::min))
}

/// Raises the descriptor limit, and returns how many of the `wanted` clients fit under it. Each
/// takes `each` descriptors, and `set_aside` more than are open now stay out of their reach.
pub(crate) fn clients_allowed(wanted: usize, each: u64, set_aside: u64) -> Result<usize> {
    const PATH: &str = "/proc/self/fd";
    let open = std::fs::read_dir(PATH).with_context(|| format!("cannot read {PATH}"))?.count();
    let reserved = open as u64 + set_aside;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = (wanted as u64).saturating_mul(each).saturating_add(reserved);
    let limit = needed.min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < limit) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum })
            .context("cannot raise the limit on open files")?;
    }
    let allowed = limit.saturating_sub(reserved) / each;
    ensure!(
        allowed > 0,
        "only {limit} files may be open, and the server keeps {reserved} for itself. Raise `ulimit -n`"
    );
    if limit < needed {
        tracing::info!("`ulimit -n` allows {allowed} clients of the {wanted} wanted");
    }
    Ok(allowed as usize)
}
