// The gateway and its skills.

import { ROLES } from '../../roles.js';
import { gatewayInfo, me, reload } from '../about.js';
import { noParameters, reasonQuery } from '../common.js';
import { skillDetail, skillPage, skillParams, skillsQuery } from '../skills.js';
import { type Route } from './route.js';

export const GATEWAY_ROUTES = {
  getMe: {
    method: 'GET',
    path: '/me',
    summary: 'The operator that the token speaks for',
    roles: ROLES,
    query: noParameters,
    response: me,
  },
  getGateway: {
    method: 'GET',
    path: '/gateway',
    summary: 'The configured plans, pools, skills and retention',
    roles: ROLES,
    query: noParameters,
    response: gatewayInfo,
  },
  reload: {
    method: 'POST',
    path: '/reload',
    summary: 'Make every replica read its configuration again; 409 unless all did',
    query: reasonQuery,
    response: reload,
  },
  listSkills: {
    method: 'GET',
    path: '/skills',
    summary: 'Services and skills, with their health and recent traffic',
    query: skillsQuery,
    response: skillPage,
  },
  getSkill: {
    method: 'GET',
    path: '/skills/{id}',
    summary: 'A skill, with its schemas',
    params: skillParams,
    query: noParameters,
    response: skillDetail,
  },
} as const satisfies Record<string, Route>;
