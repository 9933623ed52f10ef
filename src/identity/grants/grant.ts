// A grant is what a person has allowed one OAuth client to do.

import { isoOrNull, PERIOD_MS } from '../../contract/periods.js';
import type { GrantView } from '../../contract/schemas/index.js';
import type { Grant as GrantRow } from '../../platform/database/generated/client.js';
import type { JsonObject } from '../../platform/json/json.js';
import { lifeStatus } from '../keys/key-store.js';

export const GRANT_PREFIX = 'grant_';
/** A grant expires when it has not been used for this long. */
export const MAX_IDLE_MS = 90 * PERIOD_MS.day;

/** The migration 0027_grants explains the fields. */
export type Grant = Omit<GrantRow, 'claims'> & { claims: JsonObject | null };

export const isGrantId = (credential: string | null): boolean =>
  credential?.startsWith(GRANT_PREFIX) ?? false;

export function grantStatus(grant: Grant, now: number): GrantView['status'] {
  const idleMs = now - (grant.lastUsedAt ?? grant.createdAt).getTime();
  return !grant.revokedAt && idleMs >= MAX_IDLE_MS ? 'expired' : lifeStatus(grant, now);
}

export function grantView(grant: Grant): GrantView {
  const { id, account, subject, client, clientName, services, readOnly, issuer } = grant;
  return {
    ...{ id, account, subject, client, clientName },
    resource: grant.resource || '/',
    services: services.length > 0 ? services : null,
    readOnly,
    keyId: grant.keyIds[0] ?? null,
    issuer,
    status: grantStatus(grant, Date.now()),
    createdAt: grant.createdAt.toISOString(),
    until: isoOrNull(grant.until),
    revokedAt: isoOrNull(grant.revokedAt),
    lastUsedAt: isoOrNull(grant.lastUsedAt),
  };
}
