import type { SkillConfig } from '../../config/skill-schema.js';
import type { Service } from '../transport/service.js';
import { HttpProtocol } from './http.js';
import type { Protocol } from './protocol.js';

export const PROTOCOLS: Partial<
  Record<SkillConfig['protocol'], new (service: Service) => Protocol>
> = {
  http: HttpProtocol,
};
