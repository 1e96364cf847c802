// The runner starts this after a job's last step. It must never fail the job.
const fs = require('fs');

// From the first of these files that is there: cgroup v2's, or v1's.
function number(...sources) {
  for (const [file, pattern, unit] of sources) {
    if (fs.existsSync(file)) return Math.ceil(fs.readFileSync(file, 'utf8').match(pattern)[1] / unit);
  }
}

try {
  const [root, whole] = ['/sys/fs/cgroup', /(\d+)/];
  const peakMib = number(
    [`${root}/memory.peak`, whole, 2 ** 20],
    [`${root}/memory/memory.max_usage_in_bytes`, whole, 2 ** 20],
  );
  const cpuSeconds = number(
    [`${root}/cpu.stat`, /usage_usec (\d+)/, 1e6],
    [`${root}/cpuacct/cpuacct.usage`, whole, 1e9],
  );
  fs.writeFileSync('/dev/termination-log', JSON.stringify({ peakMib, cpuSeconds }), { flag: 'r+' });
  if (peakMib) console.log(`This job used up to ${peakMib} MiB, and ${cpuSeconds} s of CPU time.`);
} catch (error) {
  console.log(`Startline could not measure this job: ${error.message}`);
}
