import { Amendments } from '../../src/seals/amendments.js';
import { Chain } from '../../src/seals/chain.js';
import { SECRET } from './callers.js';

export const chainOn = (database, secret = SECRET) => new Chain(database, { secret });
export const amendmentsOn = (database) => new Amendments(chainOn(database));
