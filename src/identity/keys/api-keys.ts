import { Injectable } from '@nestjs/common';
import type { Access, Operator } from '../identity.js';
import { hashOfKey, idOfHash, isWellFormedKey } from './key-format.js';
import { KeyRing, type HeldKey } from './key-ring.js';
import { keyStatus } from './key-store.js';
import { KeyUses } from './key-uses.js';
import { AuthRefusal } from '../refusal.js';

/** Verifies API keys. Its checks reject with AuthRefusal, or with the database's error. */
@Injectable()
export class ApiKeys {
  constructor(
    private readonly ring: KeyRing,
    private readonly uses: KeyUses,
  ) {}

  /** The access of a caller's key, if it was valid when the keys were last read. It never waits. */
  known(token: string): Access | undefined {
    const key = this.ring.find(hashOfKey(token));
    const isGood = key?.role === null && keyStatus(key, Date.now()) === 'active';
    return isGood ? this.accessOf(key) : undefined;
  }

  /** The access of this key or, if it has been rotated, of its latest successor, while that is valid. */
  latestOf(id: string): Access | undefined {
    let key = this.ring.byId(id);
    while (key?.replacedBy) key = this.ring.byId(key.replacedBy);
    return key && keyStatus(key, Date.now()) === 'active' ? this.accessOf(key) : undefined;
  }

  async caller(token: string): Promise<Access> {
    const key = await this.activeKey(token);
    if (key.role !== null) throw new AuthRefusal('operator token', key.id);
    return this.accessOf(key);
  }

  async operator(token: string): Promise<Operator> {
    const { id, subject, role } = await this.activeKey(token);
    if (role === null) throw new AuthRefusal('caller token', id);
    this.uses.note(id);
    return { name: subject, role, tokenId: id };
  }

  private accessOf({ id, account, subject, plan, skills, until }: HeldKey): Access {
    this.uses.note(id);
    return {
      principal: { account, subject, client: null, credential: id, skills },
      plans: plan === null ? [] : [plan],
      until: until?.getTime() ?? Infinity,
    };
  }

  private async activeKey(token: string): Promise<HeldKey> {
    if (!isWellFormedKey(token)) throw new AuthRefusal('malformed key');
    const keyHash = hashOfKey(token);
    await (this.ring.find(keyHash) ? this.ring.whenRecent() : this.ring.refresh());
    const key = this.ring.find(keyHash);
    if (!key) throw new AuthRefusal('unknown API key', idOfHash(keyHash));
    const status = keyStatus(key, Date.now());
    if (status !== 'active') throw new AuthRefusal(status, key.id);
    return key;
  }
}
