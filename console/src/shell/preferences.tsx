import {
  ActionIcon,
  Button,
  Group,
  Popover,
  SegmentedControl,
  Stack,
  Text,
  useComputedColorScheme,
  useMantineColorScheme,
} from '@mantine/core';
import { IconChevronDown, IconLogout, IconMoon, IconSun } from '@tabler/icons-react';
import { Name } from '../components/text';
import { useZone, type Zone } from '../format/zone';
import { useSession } from '../session/session';
import { signOut } from '../session/token';

function SchemeToggle() {
  const { setColorScheme } = useMantineColorScheme();
  const other = useComputedColorScheme() === 'dark' ? 'light' : 'dark';
  return (
    <ActionIcon
      variant="default"
      size={34}
      aria-label={`Use the ${other} theme`}
      onClick={() => setColorScheme(other)}
    >
      {other === 'dark' ? <IconMoon size={17} /> : <IconSun size={17} />}
    </ActionIcon>
  );
}

export function Preferences() {
  const { me, isAdmin, gateway } = useSession();
  const { zone, setZone } = useZone();
  return (
    <Group gap="xs">
      <SchemeToggle />
      <Popover position="bottom-end" width={280} shadow="md" trapFocus returnFocus>
        <Popover.Target>
          <Button variant="default" h={34} px="sm" rightSection={<IconChevronDown size={14} />}>
            {isAdmin ? 'Admin' : 'Auditor'}
          </Button>
        </Popover.Target>
        <Popover.Dropdown>
          <Stack gap="sm">
            <div>
              <Text size="sm" fw={600}>
                <Name>{me.name}</Name>
              </Text>
              <Text size="xs" c="dimmed">
                {isAdmin ? 'May read and change' : 'May read'} {gateway.name} (Ostiary{' '}
                {gateway.version})
              </Text>
            </div>
            <SegmentedControl<Zone>
              aria-label="Time zone"
              value={zone}
              onChange={setZone}
              data={[
                { value: 'local', label: 'Local time' },
                { value: 'utc', label: 'UTC' },
              ]}
            />
            <Button
              variant="default"
              leftSection={<IconLogout size={16} />}
              onClick={() => signOut()}
            >
              Sign out
            </Button>
          </Stack>
        </Popover.Dropdown>
      </Popover>
    </Group>
  );
}
