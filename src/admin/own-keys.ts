// The API keys that customers make for themselves in the portal.
// - An own key is one that has `pausesAt`. Each sign-in of its owner sets that and its plan anew,
//   so someone whom the issuer no longer signs in loses their keys without any operator's help.
// - Rows of keys and changes are kept for good, so the rate of making them is bounded too.

import { Injectable } from '@nestjs/common';
import { Catalog } from '../catalog/catalog.js';
import { PERIOD_MS } from '../contract/periods.js';
import { ProblemError } from '../contract/problem.js';
import type { KeyView, NewKey } from '../contract/schemas/index.js';
import type { Actor } from '../identity/identity.js';
import { withoutKeys } from '../identity/keys/key-format.js';
import { KeyStore } from '../identity/keys/key-store.js';
import type { KeyOwner } from '../identity/people/people.js';
import { Database } from '../platform/database/database.js';
import type { Owner } from '../tasks/task.js';
import { issue, KeyEditor, keyView, recordedFieldsOf } from './key-editor.js';

const MAX_KEYS = 10;
const MAX_MADE_PER_DAY = 30;

@Injectable()
export class OwnKeys {
  constructor(
    private readonly catalog: Catalog,
    private readonly database: Database,
    private readonly editor: KeyEditor,
  ) {}

  /** The owner's active and paused keys, newest first. */
  async list(owner: Owner): Promise<KeyView[]> {
    return (await new KeyStore(this.database.adminPrisma).ownedBy(owner)).map(keyView);
  }

  create(actor: Actor, owner: KeyOwner, name: string): Promise<NewKey> {
    const { account, subject } = owner;
    return this.editor.change(actor, async (store, record) => {
      if ((await store.ownedBy(owner)).length >= MAX_KEYS) {
        throw new ProblemError(409, `You may have ${MAX_KEYS} keys. Revoke one first.`);
      }
      const dayAgo = new Date(Date.now() - PERIOD_MS.day);
      if ((await store.countOwnMadeSince(dayAgo, owner)) >= MAX_MADE_PER_DAY) {
        throw new ProblemError(429, `You may make ${MAX_MADE_PER_DAY} keys in 24 hours.`);
      }
      const terms = { account, subject, name: withoutKeys(name), ...this.termsOf(owner) };
      const unrestricted = { role: null, skills: [], until: null };
      const { stored, shownOnce } = await issue(store, actor, { ...terms, ...unrestricted });
      await record({
        action: 'key.create',
        account,
        target: stored.id,
        after: recordedFieldsOf(stored),
      });
      return shownOnce;
    });
  }

  /** Gives a person's keys the plan and the lifetime of a new sign-in. */
  async renew(actor: Actor, owner: KeyOwner): Promise<void> {
    // Most people have no keys, and their sign-ins need not take the keys' lock.
    if ((await this.list(owner)).length === 0) return;
    await this.editor.change(actor, async (store) => {
      for (const { id } of await store.ownedBy(owner)) await store.renew(id, this.termsOf(owner));
    });
  }

  private termsOf({ plans, pausesAt }: KeyOwner) {
    return { plan: plans.find((plan) => this.catalog.current.plans.has(plan)) ?? null, pausesAt };
  }
}
