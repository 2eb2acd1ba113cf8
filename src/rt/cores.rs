//! How many threads of the process can compute at once.
//!
//! std and `num_cpus` both answer for the calling thread, which may be pinned. std also rounds a CPU
//! quota down, and `num_cpus` misses the quota of a parent cgroup.

use std::path::Path;
use std::{fs, thread};

use super::attributes::Attributes;
use crate::sync::global;

global! {
    static CORES: usize = count();
}

/// The CPUs that the process may run on, or its CPU quota rounded up if that is less.
#[inline]
pub(crate) fn cores() -> usize {
    *CORES
}

fn count() -> usize {
    let Some(cpus) = Attributes::of_process().cpus() else {
        return thread::available_parallelism().map_or(1, usize::from);
    };
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cpus.min(quota(&cgroups, Path::new("/sys/fs/cgroup")).unwrap_or(cpus)).max(1)
}

/// The smallest quota of the listed cgroups and their ancestors. A container may have its own
/// cgroup mounted as the root, and then the listed path does not exist.
fn quota(cgroups: &str, mount: &Path) -> Option<usize> {
    let quota_of_line = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_for_cpu = controllers.is_empty() || controllers.split(',').any(|name| name == "cpu");
        let groups = is_for_cpu.then(|| Path::new(path.trim_start_matches('/')).ancestors())?;
        groups.filter_map(|group| quota_in(&mount.join(controllers).join(group))).min()
    };
    cgroups.lines().filter_map(quota_of_line).min()
}

/// Reads the files of cgroup v2, or else v1. They spell no quota as `max` and `-1`, which do not parse.
fn quota_in(group: &Path) -> Option<usize> {
    let read = |file| fs::read_to_string(group.join(file)).ok();
    let text = read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|number| number.parse::<usize>().ok());
    let (quota, period) = (numbers.next()??, numbers.next()??);
    (period > 0).then(|| quota.div_ceil(period))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota_with(cgroups: &str, files: &[(&str, &str)]) -> Option<usize> {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{text}\n")).unwrap();
        }
        quota(cgroups, mount.path())
    }

    #[test]
    fn a_fractional_quota_is_rounded_up() {
        for (text, cores) in [("150000 100000", 2), ("200000 100000", 2), ("200001 100000", 3), ("1000 100000", 1)] {
            assert_eq!(quota_with("0::/\n", &[("cpu.max", text)]), Some(cores));
        }
        assert_eq!(quota_with("0::/\n", &[("cpu.max", "max 100000")]), None);
    }

    #[test]
    fn the_smallest_quota_among_the_ancestors_holds() {
        let files = [("a/b/cpu.max", "max 100000"), ("a/cpu.max", "250000 100000"), ("cpu.max", "800000 100000")];
        assert_eq!(quota_with("0::/a/b\n", &files), Some(3));
    }

    #[test]
    fn version_one_is_read_in_a_container() {
        let cgroups = "5:cpuset:/docker/1\n4:cpu,cpuacct:/docker/1\n0::/\n";
        for (text, cores) in [("150000", Some(2)), ("-1", None)] {
            let files = [("cpu,cpuacct/cpu.cfs_quota_us", text), ("cpu,cpuacct/cpu.cfs_period_us", "100000")];
            assert_eq!(quota_with(cgroups, &files), cores);
        }
    }
}
