// The life of a grant: consent, the code, refresh tokens and revocation.
// - Only a person who is signed in adds a row, and only so many a day.
// - Only a code or token that was encrypted here causes a query. Each account's queries wait in a
//   bounded queue of their own.
// - The row counts generations of refresh tokens under its lock, so all replicas agree on which
//   token is the latest. Generation 0 is the code.

import { Injectable } from '@nestjs/common';
import { randomBytes } from 'node:crypto';
import { PERIOD_MS } from '../../contract/periods.js';
import { AccountTurns } from '../../platform/account-turns.js';
import { Database } from '../../platform/database/database.js';
import type { Prisma } from '../../platform/database/generated/client.js';
import { digestOf } from '../../platform/digest.js';
import { GatewayError } from '../../platform/errors.js';
import { Log } from '../../platform/telemetry/log.js';
import { KeyRing } from '../keys/key-ring.js';
import { keyStatus, KeyStore } from '../keys/key-store.js';
import type { Person } from '../people/people.js';
import { isAtOrBelow } from '../resources.js';
import { AccessTokens, REFRESH_PREFIX } from './access-tokens.js';
import { GrantStore } from './grant-store.js';
import { GRANT_PREFIX, grantStatus, type Grant } from './grant.js';
import { OAuthError } from './oauth-error.js';
import { Ciphers, type Cipher } from './ciphers.js';

const CODE_LIFETIME_MS = 120_000;
/**
 * The grace period in which a used refresh token still works. Clients may refresh twice at once, or
 * retry when a reply is lost.
 */
const REUSE_MS = 30_000;
const MAX_ROTATIONS_IN_REUSE_TIME = 100;
const MAX_GRANTS_A_DAY = 500;

/** The content of a refresh token or an authorization code. */
interface Ticket {
  id: string;
  generation: number;
  client: string;
  /** A digest of the account, which names the queue that its queries wait in. */
  queue: string;
}

/** What the client must repeat or prove to redeem a code. */
export interface CodeBinding {
  redirectUri: string;
  codeChallenge: string;
}

export type Consent = Pick<Grant, 'client' | 'clientName' | 'resource' | 'services' | 'readOnly'>;

/** What every request for tokens gives. `resource` may ask for less than the grant has. */
interface TokenRequest {
  client: string;
  resource: string | undefined;
}

const invalidGrant = (why: string) => new OAuthError('invalid_grant', why);
const ended = () => invalidGrant('the grant has ended; the user must sign in again');

/** The fields that tie a grant to what its person signed in with. */
async function originOf({ proof }: Person, keys: KeyStore) {
  if (proof.kind === 'issuer') {
    return { keyIds: [], issuer: proof.issuer, claims: proof.claims, until: proof.endsAt };
  }
  const keyIds: string[] = [];
  let key = await keys.one(proof.keyId);
  const isActive = () => key && keyStatus(key, Date.now()) === 'active';
  const wasActive = isActive();
  // The key may be in the overlap of a rotation, and the grant then follows its successors.
  while (key?.replacedBy && !key.revokedAt) {
    keyIds.push(key.id);
    key = await keys.one(key.replacedBy);
  }
  if (!key || !wasActive || !isActive()) {
    throw new GatewayError('planRequired', 'the API key, or the one that replaced it, has ended');
  }
  return { keyIds: [...keyIds, key.id], issuer: null, claims: null, until: key.until };
}

/** Its methods throw an OAuthError for whatever the client got wrong. */
@Injectable()
export class Grants {
  private readonly codes: Cipher<Ticket & CodeBinding>;
  private readonly refreshTokens: Cipher<Ticket>;
  private readonly turns = new AccountTurns('requests for tokens');

  constructor(
    ciphers: Ciphers,
    private readonly accessTokens: AccessTokens,
    private readonly database: Database,
    private readonly ring: KeyRing,
    private readonly log: Log,
  ) {
    this.codes = ciphers.of('code');
    this.refreshTokens = ciphers.of('refresh token', REFRESH_PREFIX);
  }

  /** Makes a grant, and resolves to its authorization code. */
  async allow(person: Person, consent: Consent, binding: CodeBinding): Promise<string> {
    const { account, subject } = person;
    const id = GRANT_PREFIX + randomBytes(12).toString('hex');
    const ticket = {
      id,
      generation: 0,
      client: digestOf(consent.client),
      queue: digestOf(account),
    };
    await this.inTurn(ticket, async (db) => {
      const [grants, keys] = [new GrantStore(db), new KeyStore(db)];
      const dayAgo = new Date(Date.now() - PERIOD_MS.day);
      if ((await grants.countMadeSince(dayAgo, account, subject)) >= MAX_GRANTS_A_DAY) {
        throw new GatewayError('rateLimited', `you may connect ${MAX_GRANTS_A_DAY} apps a day`);
      }
      // Without the lock, a key that is being revoked or rotated would miss this grant.
      await keys.lock();
      const origin = await originOf(person, keys);
      await grants.add({ id, account, subject, ...consent, ...origin, createdAt: new Date() });
    });
    const content = { ...ticket, ...binding, redirectUri: digestOf(binding.redirectUri) };
    return this.codes.encrypt(content, Date.now() + CODE_LIFETIME_MS);
  }

  /** OAuth 2.1 lets a client leave out `redirectUri`, since PKCE protects the code. */
  async redeem(
    code: string,
    verifier: string,
    redirectUri: string | undefined,
    request: TokenRequest,
  ) {
    const ticket = await this.codes.decrypt(code);
    if (!ticket) throw invalidGrant('the code is unknown or has expired');
    if (digestOf(verifier) !== ticket.codeChallenge)
      throw invalidGrant('the code_verifier is wrong');
    if (redirectUri !== undefined && digestOf(redirectUri) !== ticket.redirectUri) {
      throw invalidGrant('redirect_uri is not the one that the code was sent to');
    }
    return this.exchange(ticket, request);
  }

  async refresh(refreshToken: string, request: TokenRequest) {
    const ticket = await this.refreshTokens.decrypt(refreshToken);
    if (!ticket) throw invalidGrant('the refresh token is unknown');
    return this.exchange(ticket, request);
  }

  /** Ends the whole grant of a refresh or access token. An unknown token is no error (RFC 7009). */
  async revokeByToken(token: string, client: string | undefined): Promise<void> {
    const ticket =
      (await this.refreshTokens.decrypt(token)) ?? (await this.accessTokens.grantOf(token));
    if (!ticket || this.ring.isRevoked(ticket.id)) return;
    const grant = await this.inTurn(ticket, (db) => new GrantStore(db).find(ticket.id));
    if (!grant) return;
    if (client !== undefined && client !== grant.client) {
      throw invalidGrant('the token was issued to another client');
    }
    await this.revoke(ticket);
  }

  /** The ticket is used up last, so that a refusal or a fault leaves it good for another try. */
  private async exchange(ticket: Ticket, request: TokenRequest) {
    const { id, client, queue } = ticket;
    if (digestOf(request.client) !== client) throw invalidGrant('it was issued to another client');
    if (this.ring.isRevoked(id)) throw ended();
    const grant = active(await this.inTurn(ticket, (db) => new GrantStore(db).find(id)));
    const { resource = grant.resource } = request;
    if (!isAtOrBelow(resource, grant.resource)) {
      throw new OAuthError('invalid_target', 'the resource is not the one that the user allowed');
    }
    const access = await this.accessTokens.issue(grant, resource, queue);
    if (!access) throw ended();

    const generation = await this.inTurn(ticket, (db) => rotate(new GrantStore(db), ticket));
    if (generation === 'replayed') {
      // Two parties have held this code or token, and nothing shows which of them is the thief.
      await this.revoke(ticket);
      this.log.warn(
        { grant: id },
        'A used code or refresh token came again, so its grant has ended',
      );
      throw invalidGrant('it has been used before, so the grant has ended');
    }
    return {
      access_token: access.token,
      token_type: 'Bearer',
      expires_in: Math.max(1, Math.round((access.until - Date.now()) / 1000)),
      refresh_token: await this.refreshTokens.encrypt({ id, generation, client, queue }),
    };
  }

  private async revoke(ticket: Pick<Ticket, 'id' | 'queue'>): Promise<void> {
    await this.inTurn(ticket, (db) => new GrantStore(db).revoke(ticket.id));
    await this.ring.refresh();
  }

  private inTurn<Result>(
    { queue }: Pick<Ticket, 'queue'>,
    work: (db: Prisma.TransactionClient) => Promise<Result>,
  ): Promise<Result> {
    return this.turns.run(queue, () => this.database.prisma.$transaction(work));
  }
}

function active(grant: Grant | undefined): Grant {
  if (grant && grantStatus(grant, Date.now()) === 'active') return grant;
  throw ended();
}

/**
 * Uses up a code or refresh token, and resolves to the generation of the next. A refresh token that
 * was used a moment ago gets the current generation, so that parallel refreshes end up alike.
 */
async function rotate(store: GrantStore, { id, generation }: Ticket): Promise<number | 'replayed'> {
  const grant = active(await store.findAndLock(id));
  const now = Date.now();
  const recent = grant.rotations.filter((at) => now - at.getTime() <= REUSE_MS);
  if (generation < grant.generation) {
    const isJustUsed = generation > 0 && grant.generation - generation <= recent.length;
    return isJustUsed ? grant.generation : 'replayed';
  }
  if (recent.length >= MAX_ROTATIONS_IN_REUSE_TIME) {
    throw new GatewayError('rateLimited', 'the grant is refreshed too often', { retryAfter: 30 });
  }
  // The token may even be ahead of its row, if a failover lost the last rotation.
  await store.advance(id, generation + 1, [new Date(now), ...recent]);
  return generation + 1;
}
