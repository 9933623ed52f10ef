import { Module } from '@nestjs/common';
import { CatalogModule } from '../catalog/catalog.js';
import { PlatformModule } from '../platform/platform.module.js';
import { ApiKeys } from './keys/api-keys.js';
import { AuthLog } from './auth-log.js';
import { CallerJwts } from './tokens/caller-jwts.js';
import { JwksController } from './tokens/jwks.controller.js';
import { CallerTokens } from './tokens/caller-tokens.js';
import { AccessTokens } from './grants/access-tokens.js';
import { Grants } from './grants/grants.js';
import { Ciphers } from './grants/ciphers.js';
import { BearerGuard, McpBearerGuard, UsageBearerGuard } from './guards.js';
import { KeyRing } from './keys/key-ring.js';
import { KeyUses } from './keys/key-uses.js';
import { OperatorGuard } from './operators/operator-guard.js';
import { ResourceMetadataController } from './resources.controller.js';
import { OperatorSessions } from './operators/sessions.js';
import { People } from './people/people.js';
import { Pseudonyms } from './pseudonyms/pseudonyms.js';

const shared = [
  ApiKeys,
  AuthLog,
  CallerJwts,
  CallerTokens,
  Grants,
  KeyRing,
  Ciphers,
  BearerGuard,
  McpBearerGuard,
  UsageBearerGuard,
  OperatorGuard,
  OperatorSessions,
  People,
  Pseudonyms,
];

@Module({
  imports: [PlatformModule, CatalogModule],
  controllers: [JwksController, ResourceMetadataController],
  providers: [...shared, AccessTokens, KeyUses],
  exports: shared,
})
export class IdentityModule {}
