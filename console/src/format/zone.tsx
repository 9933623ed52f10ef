import { useLocalStorage } from '@mantine/hooks';
import { createContext, use, type PropsWithChildren } from 'react';

export type Zone = 'local' | 'utc';

const ZoneContext = createContext<{ zone: Zone; setZone: (zone: Zone) => void } | null>(null);

export function ZoneProvider({ children }: PropsWithChildren) {
  const [zone, setZone] = useLocalStorage<Zone>({
    key: 'ostiary.zone',
    defaultValue: 'local',
    getInitialValueInEffect: false,
  });
  return <ZoneContext value={{ zone, setZone }}>{children}</ZoneContext>;
}

/** The zone in which times are shown and typed. */
export function useZone() {
  return use(ZoneContext)!;
}
