#!/bin/sh
# The functions of the runner's hooks. A job that runs, or that the runner is taking, may finish; an
# idle runner stops at once.

# Prints the ids of the processes named $1.
pids() {
  for file in /proc/[0-9]*/comm; do
    if read -r name <"$file" && [ "$name" = "$1" ]; then
      file=${file%/comm}
      echo "${file##*/}"
    fi
  done 2>/dev/null
}

# With hostPID, other pods' runners are in sight too.
find_listener() {
  for listener in $(pids Runner.Listener); do
    [ "$(readlink "/proc/$listener/ns/mnt")" = "$(readlink /proc/self/ns/mnt)" ] && return 0
  done
  return 1
}

# The listener notes each offer of a job in this file before it acts on it. Sets `state`: unknown
# without the file, else idle, offered, or used once a worker has been given the job.
read_state() {
  state=unknown offers=0
  [ -r "${RUNNER_PERFLOG:-}/Runner.perf" ] || return 0
  while IFS= read -r line; do
    case $line in
    RunnerProcessStarted:*) state=idle offers=0 ;;
    MessageReceived_*JobRequest:*) offers=$((offers + 1)) ;;
    SentJobToWorker_*) state=used ;;
    esac
  done <"$RUNNER_PERFLOG/Runner.perf"
  if [ "$state" = idle ] && [ "$offers" -gt 0 ] && [ "$offers" -gt "$(offers_lost)" ]; then
    state=offered
  fi
}

# Prints how many offers the listener has failed to acquire, from its newest log.
offers_lost() {
  lost=0
  if find_listener && program=$(readlink "/proc/$listener/exe"); then
    for log in "${program%/*/*}"/_diag/Runner_*.log; do :; done
    while IFS= read -r line; do
      case $line in
      *'] Skipping message Job'* | *'] Caught exception from acquiring job'*) lost=$((lost + 1)) ;;
      esac
    done <"$log"
  fi 2>/dev/null
  echo "$lost"
}

# An offer that has led to no worker in ten minutes never will.
patience=600
has_job() {
  read_state
  [ -n "$(pids Runner.Worker)" ] || { [ "$state" = offered ] && [ "$patience" -gt 0 ]; }
}

await_job() {
  while has_job; do
    [ "$state" != offered ] || patience=$((patience - 1))
    sleep 1
  done
}

is_frozen() {
  for task in "/proc/$listener"/task/*/stat; do
    read -r line <"$task" || continue
    case ${line##*) } in T*) ;; *) return 1 ;; esac
  done 2>/dev/null
}

# Process 1 cannot be stopped from its own container, so the wait has an end.
freeze() {
  kill -STOP "$listener" || return 1
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    is_frozen && return 0
    sleep 0.1
  done
  kill -CONT "$listener"
  return 1
}

# A signal could cross an offer. So the listener is frozen first, and killed only if it is still idle.
stop_runner() {
  await_job
  # One that is starting has yet to write its file.
  if [ "$state" = unknown ] && find_listener; then
    sleep 1
    await_job
  fi
  while [ "$state" = idle ] && find_listener && freeze; do
    if ! has_job && [ "$state" = idle ]; then
      kill -KILL "$listener"
      return
    fi
    kill -CONT "$listener"
    await_job
  done
}

# Where the listener has left no marker, only a signal is left.
signal_listener() {
  if find_listener; then kill "$listener"; fi
}

has_started() {
  [ "$state" != unknown ] || find_listener
}

# Returns once the file $1 is not empty, and fails if the listener ends first.
await_notice() {
  seen=
  until [ -s "$1" ]; do
    if [ -z "$seen" ] && find_listener; then seen=$listener; fi
    [ -d "/proc/$seen" ] || return 1
    sleep 0.5
  done
}
