// What the customer portal's page and the gateway agree on.

import type {
  AccountView,
  ApprovalSummary,
  CallView,
  KeyView,
  WrittenCost,
} from './schemas/index.js';

/** Each is below `publicUrl`. */
export const PORTAL_PATHS = {
  home: '/portal',
  api: '/portal/api',
  signIn: '/portal/sign-in',
  signInAtIssuer: '/portal/sign-in/issuer',
  callback: '/portal/callback',
  signOut: '/portal/sign-out',
};

/** Its use of a limit per member is that of this person alone. */
export interface Overview extends Pick<AccountView, 'pools' | 'skills' | 'suspended'> {
  /** When it was read. */
  at: string;
  /** The operator's name for the gateway. */
  name: string;
  publicUrl: string;
  upgradeUrl?: string;
  unit: string;
  account: string;
  subject: string;
  plan: string | null;
  planUntil: string | null;
  renewsOn: number;
  /** With `suspended`: the rest of the account can still call. */
  isOnlyMemberSuspended: boolean;
  /** Absent if the account never had any. `ending` has the few that expire soonest. */
  credits?: { balance: string; ending: { left: string; until: string }[] };
  /** This person's requests that wait for an admin. */
  approvals: Pick<ApprovalSummary, 'id' | 'skill' | 'createdAt' | 'expiresAt'>[];
  mayMakeKeys: boolean;
}

export interface OwnCall extends Pick<
  CallView,
  'id' | 'at' | 'skill' | 'outcome' | 'count' | 'cost' | 'costEstimated' | 'credited' | 'refunded'
> {
  /** The name of the app or the key that made it, or else the token's client. */
  app: string | null;
}

export interface OwnSkill {
  id: string;
  description: string;
  pool: string;
  /** The most that a call may cost. */
  cost: string;
  /** How a call's cost is worked out. */
  price: WrittenCost;
}

export type OwnKey = Pick<
  KeyView,
  'id' | 'name' | 'status' | 'createdAt' | 'pausesAt' | 'lastUsedAt'
>;
