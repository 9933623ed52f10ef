// Approvals, keys and grants.

import {
  approval,
  approvalCount,
  approvalPage,
  approvalParams,
  approvalsQuery,
  approvalSummary,
  decisionBody,
} from '../approvals.js';
import { noParameters, reasonQuery } from '../common.js';
import { grantPage, grantsQuery } from '../grants.js';
import {
  keyBody,
  keyPage,
  keyParams,
  keysQuery,
  newKey,
  revocation,
  rotatedKey,
  rotationBody,
} from '../keys.js';
import { type Route } from './route.js';

const decision = {
  method: 'POST',
  params: approvalParams,
  query: noParameters,
  body: decisionBody,
  response: approvalSummary,
} as const;

export const ACCESS_ROUTES = {
  listApprovals: {
    method: 'GET',
    path: '/approvals',
    summary: 'The requests that rules hold for approval, newest first',
    query: approvalsQuery,
    response: approvalPage,
  },
  countApprovals: {
    method: 'GET',
    path: '/approval-count',
    summary: 'How many requests are waiting for approval',
    query: noParameters,
    response: approvalCount,
  },
  getApproval: {
    method: 'GET',
    path: '/approvals/{id}',
    summary: 'One request for approval',
    params: approvalParams,
    query: noParameters,
    response: approval,
  },
  approveApproval: {
    ...decision,
    path: '/approvals/{id}/approve',
    summary: 'Let a waiting request run once, when its caller sends it again',
  },
  denyApproval: {
    ...decision,
    path: '/approvals/{id}/deny',
    summary: 'Refuse a waiting request; its caller is shown the reason',
  },
  listKeys: {
    method: 'GET',
    path: '/keys',
    summary: 'API keys, newest first, with their status and last use',
    query: keysQuery,
    response: keyPage,
  },
  createKey: {
    method: 'POST',
    path: '/keys',
    summary: 'Make an API key, which only this reply shows',
    query: noParameters,
    body: keyBody,
    response: newKey,
  },
  rotateKey: {
    method: 'POST',
    path: '/keys/{id}/rotate',
    summary: 'Replace a key; the old one ends after the overlap',
    params: keyParams,
    query: noParameters,
    body: rotationBody,
    response: rotatedKey,
  },
  revokeKey: {
    method: 'DELETE',
    path: '/keys/{id}',
    summary: 'Revoke a key, a grant, or a local token by its jti',
    params: keyParams,
    query: reasonQuery,
    response: revocation,
  },
  listGrants: {
    method: 'GET',
    path: '/grants',
    summary: 'What customers have allowed their apps to do, newest first',
    query: grantsQuery,
    response: grantPage,
  },
} as const satisfies Record<string, Route>;
