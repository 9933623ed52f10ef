// Plans, accounts and credits.

import { ROLES } from '../../roles.js';
import { noParameters, reasonQuery } from '../common.js';
import { creditBody, creditChange, creditList, creditParams, creditsQuery } from '../credits.js';
import {
  account,
  accountPage,
  accountParams,
  accountPatch,
  accountPoolParams,
  accountsQuery,
  dropOverrideQuery,
  overrideBody,
  plan,
  planPage,
  planParams,
  planPoolParams,
  plansQuery,
} from '../policy.js';
import { ADMIN_AND_BILLING, type Route } from './route.js';

const planOverride = {
  path: '/plans/{plan}/pools/{pool}',
  isTagged: true,
  params: planPoolParams,
  response: plan,
} as const;

const accountOverride = {
  path: '/accounts/{id}/pools/{pool}',
  roles: ADMIN_AND_BILLING,
  isTagged: true,
  params: accountPoolParams,
  response: account,
} as const;

export const POLICY_ROUTES = {
  listPlans: {
    method: 'GET',
    path: '/plans',
    summary: "Each plan's limits in force, and where each comes from",
    roles: ROLES,
    query: plansQuery,
    response: planPage,
  },
  getPlan: {
    method: 'GET',
    path: '/plans/{plan}',
    summary: "One plan's limits in force and overrides",
    roles: ROLES,
    isTagged: true,
    params: planParams,
    query: noParameters,
    response: plan,
  },
  setPlanOverride: {
    ...planOverride,
    method: 'PUT',
    summary: "Set a plan's override",
    query: noParameters,
    body: overrideBody,
  },
  deletePlanOverride: {
    ...planOverride,
    method: 'DELETE',
    summary: "Drop a plan's overrides on a pool",
    query: dropOverrideQuery,
  },
  listAccounts: {
    method: 'GET',
    path: '/accounts',
    summary: 'Accounts, with their plans, overrides and use',
    roles: ROLES,
    query: accountsQuery,
    response: accountPage,
  },
  getAccount: {
    method: 'GET',
    path: '/accounts/{id}',
    summary: "An account's plan, overrides and use of each limit",
    roles: ROLES,
    isTagged: true,
    params: accountParams,
    query: noParameters,
    response: account,
  },
  updateAccount: {
    method: 'PATCH',
    path: '/accounts/{id}',
    summary: 'Assign a plan, suspend or resume',
    roles: ADMIN_AND_BILLING,
    fieldsFor: { billing: ['plan', 'planUntil', 'renewsOn', 'reason'] },
    isTagged: true,
    params: accountParams,
    query: noParameters,
    body: accountPatch,
    response: account,
  },
  setAccountOverride: {
    ...accountOverride,
    method: 'PUT',
    summary: "Set an account's override",
    query: noParameters,
    body: overrideBody,
  },
  deleteAccountOverride: {
    ...accountOverride,
    method: 'DELETE',
    summary: "Drop an account's overrides on a pool",
    query: dropOverrideQuery,
  },
  listCredits: {
    method: 'GET',
    path: '/accounts/{id}/credits',
    summary: "An account's balance and its credits, newest first",
    roles: ROLES,
    params: accountParams,
    query: creditsQuery,
    response: creditList,
  },
  addCredits: {
    method: 'POST',
    path: '/accounts/{id}/credits',
    summary: "Add credits to an account's monthly total budget",
    roles: ADMIN_AND_BILLING,
    params: accountParams,
    query: noParameters,
    body: creditBody,
    response: creditChange,
  },
  voidCredits: {
    method: 'DELETE',
    path: '/accounts/{id}/credits/{credit}',
    summary: 'Void what is left of one addition of credits',
    roles: ADMIN_AND_BILLING,
    params: creditParams,
    query: reasonQuery,
    response: creditChange,
  },
} as const satisfies Record<string, Route>;
