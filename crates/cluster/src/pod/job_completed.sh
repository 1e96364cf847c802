# shellcheck shell=sh
# The runner starts this after a job's last step. It must never fail the job, so it needs nothing
# but the shell.

# From cgroup v2's files, or v1's.
measure() {
  cd /sys/fs/cgroup || return
  if [ -e cpu.stat ]; then
    read -r bytes <memory.peak && read -r _ microseconds <cpu.stat || return
  else
    read -r bytes <memory/memory.max_usage_in_bytes || return
    read -r nanoseconds <cpuacct/cpuacct.usage || return
    microseconds=$((nanoseconds / 1000))
  fi
  mib=$(((bytes + 1048575) / 1048576)) seconds=$(((microseconds + 999999) / 1000000))
  echo "This job used up to $mib MiB, and $seconds s of CPU time."
  [ -f /dev/termination-log ] || return
  echo "{\"peakMib\":$mib,\"cpuSeconds\":$seconds}" >/dev/termination-log
}

(measure) 2>/dev/null || echo "Startline could not record what this job used."
