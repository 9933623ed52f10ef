// Seals make it evident when the ledger, the refunds or the record of changes are tampered with.
// - A page lists rows with their digests. A seal vouches for pages, and for the seal before it.
// - Rows stop waiting in the commit that seals them, so a row that loses its seal gets no new one.
// - No call waits for any of this.
import { Module } from '@nestjs/common';
import { MeteringModule } from '../metering/metering.module.js';
import { PlatformModule } from '../platform/platform.module.js';
import { Amendments } from './amendments.js';
import { Chain } from './chain.js';
import { Checkpoints } from './checkpoints.js';
import { SealKeeper } from './seal-keeper.js';
import { Sealer } from './sealer.js';
import { Verifications } from './verifications.js';

@Module({
  imports: [PlatformModule, MeteringModule],
  providers: [Amendments, Chain, Checkpoints, Sealer, SealKeeper, Verifications],
  exports: [Amendments, Checkpoints, SealKeeper, Verifications],
})
export class SealsModule {}
