import { Module } from '@nestjs/common';
import { CatalogModule } from '../../catalog/catalog.js';
import { IdentityModule } from '../../identity/identity.module.js';
import { PlatformModule } from '../../platform/platform.module.js';
import { ApiModule } from '../api.module.js';
import { PortalSignInController } from './sign-in.controller.js';

@Module({
  imports: [PlatformModule, CatalogModule, IdentityModule, ApiModule],
  controllers: [PortalSignInController],
})
export class PortalModule {}
