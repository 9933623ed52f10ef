import { query } from '../../support/postgres.mjs';
import { median, progress, whole } from '../../support/report.mjs';
import { residentMegabytes } from '../../support/usage.mjs';
import { load, REQUESTS } from '../../support/wrk.mjs';

const SAMPLE_MS = 5000;
const FLAT = 1.1;

/** The standard load for minutes on end, while the purge runs behind it. */
export async function soak(stage, { minutes }) {
  const gateway = await stage.startGateway('soak', {
    retention: { tasks: '20s', purgeEvery: '5s' },
  });
  const samples = [];
  const sampler = setInterval(async () => {
    const sql = `SELECT pg_total_relation_size('tasks') / 2^20 AS size`;
    const [{ size }] = await query(gateway.databaseUrl, sql);
    samples.push({ memory: residentMegabytes(gateway.pid), table: size });
    if (samples.length % 12 === 0)
      progress(`gateway ${whole(samples.at(-1).memory)} MB, tasks ${whole(size)} MB`);
  }, SAMPLE_MS);
  const { url } = gateway;
  const result = await load({
    url,
    tokens: stage.tokens,
    request: REQUESTS.base(),
    seconds: Math.round(minutes * 60),
  });
  clearInterval(sampler);
  await gateway.stop();

  const fifth = (index, figure) => {
    const size = samples.length / 5;
    return samples.slice(index * size, (index + 1) * size).map((sample) => sample[figure]);
  };
  const peak = Math.max(...samples.map(({ memory }) => memory));
  const [early, late] = [median(fifth(1, 'memory')), median(fifth(4, 'memory'))];
  const [middle, last] = [Math.max(...fifth(2, 'table')), Math.max(...fifth(4, 'table'))];
  return [
    {
      name: `${minutes} minutes with the purge`,
      measured: `${whole(result.rate)} calls/s`,
      compared: `${whole(result.replies - result.good)} bad replies`,
    },
    {
      name: '… gateway memory',
      measured: `${whole(peak)} MB at most`,
      compared: `${whole(early)} MB early, ${whole(late)} MB late`,
      target: 'flat, < 300 MB',
      isMet: peak < 300 && late <= early * FLAT,
    },
    {
      name: '… tasks table',
      measured: `${whole(last)} MB at the end`,
      compared: `${whole(middle)} MB at three fifths`,
      target: 'stops growing',
      isMet: last <= middle * FLAT,
    },
  ];
}
