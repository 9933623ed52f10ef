import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { Amendments } from '../../src/seals/amendments.js';
import { Chain } from '../../src/seals/chain.js';
import { SealKeeper } from '../../src/seals/seal-keeper.js';
import { Sealer } from '../../src/seals/sealer.js';
import { Verifications } from '../../src/seals/verifications.js';
import { verify } from '../../src/seals/verify.js';
import { newOperator, SECRET } from './callers.js';
import { silentLog } from './databases.js';
import { eventually } from './servers.js';

export const amendmentsOn = (database) => new Amendments(new Chain(database, { secret: SECRET }));

/** The seals of a replica that has just started, and that seals only when it is told to. */
export function sealsOn(database, secret = SECRET) {
  const chain = new Chain(database, { secret });
  const sealer = new Sealer(chain, new DailyTotals(database), { addGauge() {} }, silentLog);
  const verifications = new Verifications(chain, sealer, silentLog);
  return {
    chain,
    sealer,
    verifications,
    amendments: new Amendments(chain),
    keeper: new SealKeeper(chain, sealer, verifications),
    verify: (checkpoint?) => verify(chain, sealer, checkpoint),
  };
}

/** Has a gateway verify, and resolves to the report. `poller` is the replica that is asked for it. */
export async function verified(gateway, { checkpoint = undefined, poller = gateway } = {}) {
  const auditor = await newOperator('auditor');
  let { body } = await gateway.admin(auditor, 'POST', '/verifications', { checkpoint });
  await eventually(async () => {
    ({ body } = await poller.admin(auditor, 'GET', `/verifications/${body.id}`));
    return body.status !== 'running';
  }, 60_000);
  return body;
}
