// Rules, and trials of a change on past calls.

import { z } from 'zod';
import { ROLES } from '../../roles.js';
import { replayBody, replayQuery, replayResult } from '../replay.js';
import {
  checkRulesBody,
  ruleList,
  rulesCheck,
  rulesQuery,
  rulesTrial,
  tryRulesBody,
} from '../rules.js';
import { type Route } from './route.js';

export const TRIALS_ROUTES = {
  listRules: {
    method: 'GET',
    path: '/rules',
    summary: 'List the rules in force, with how often each has fired',
    query: rulesQuery,
    response: ruleList,
  },
  checkRules: {
    method: 'POST',
    path: '/rules/check',
    summary: 'Find the mistakes in some rules',
    roles: ['admin', 'auditor'],
    query: z.strictObject({}),
    body: checkRulesBody,
    response: rulesCheck,
  },
  tryRules: {
    method: 'POST',
    path: '/rules/try',
    summary: 'Run some rules over the stored tasks, to see what they would have caught',
    roles: ['admin', 'auditor'],
    query: replayQuery,
    body: tryRulesBody,
    response: rulesTrial,
  },
  replay: {
    method: 'POST',
    path: '/replay',
    summary: 'Estimate from the ledger what an override would have done',
    roles: ROLES,
    query: replayQuery,
    body: replayBody,
    response: replayResult,
  },
} as const satisfies Record<string, Route>;
