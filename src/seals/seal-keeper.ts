import { Injectable } from '@nestjs/common';
import type { SealStatus } from '../contract/schemas/index.js';
import type { Operator } from '../identity/identity.js';
import { ChangeStore } from '../metering/policy/change-store.js';
import { Chain, readStatement } from './chain.js';
import { Sealer } from './sealer.js';
import { Verifications } from './verifications.js';

/** What operators see of the seals, and the one thing that an admin may do to them. */
@Injectable()
export class SealKeeper {
  constructor(
    private readonly chain: Chain,
    private readonly sealer: Sealer,
    private readonly verifications: Verifications,
  ) {}

  async status(): Promise<SealStatus> {
    const head = await this.chain.head();
    const statement = readStatement(head?.statement);
    return {
      seals: head?.number ?? 0,
      sealedAt: statement ? new Date(statement.at).toISOString() : null,
      hasBacklog: !head || statement?.backlog !== undefined,
      publicKey: this.chain.keys.publicKey,
      verification: await this.verifications.latest(),
    };
  }

  /**
   * Accepts the seals so far under the current secret. A row that does not match its seal is still
   * reported as a fault.
   */
  async accept(operator: Operator, reason?: string): Promise<SealStatus> {
    await this.sealer.catchUp();
    await this.chain.extend(async (draft) => {
      const after = { seal: draft.number, publicKey: this.chain.keys.publicKey };
      await new ChangeStore(draft.db).add(operator, { action: 'seals.accept', after, reason });
      draft.content = { accepts: true };
    });
    // The record of the acceptance is sealed before anyone is told of it.
    await this.sealer.catchUp();
    return this.status();
  }
}
