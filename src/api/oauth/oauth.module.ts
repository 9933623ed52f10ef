import { Module } from '@nestjs/common';
import { CatalogModule } from '../../catalog/catalog.js';
import { RegisteredClients } from '../../identity/grants/registered-clients.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { MeteringModule } from '../../metering/metering.module.js';
import { ApiModule } from '../api.module.js';
import { AuthorizeController } from './authorize.controller.js';
import { OAuthController } from './oauth.controller.js';

/** The gateway's own OAuth 2.1 authorization server. */
@Module({
  imports: [ApiModule, CatalogModule, IdentityModule, MeteringModule],
  controllers: [AuthorizeController, OAuthController],
  providers: [RegisteredClients],
})
export class OAuthModule {}
