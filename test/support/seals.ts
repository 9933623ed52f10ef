import { DailyTotals } from '../../src/metering/ledger/daily-totals.js';
import { Amendments } from '../../src/seals/amendments.js';
import { Chain } from '../../src/seals/chain.js';
import { SealKeeper } from '../../src/seals/seal-keeper.js';
import { Sealer } from '../../src/seals/sealer.js';
import { Verifications } from '../../src/seals/verifications.js';
import { verify } from '../../src/seals/verify.js';
import { SECRET } from './callers.js';
import { silentLog } from './databases.js';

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
