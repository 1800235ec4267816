"""Operations between paired devices: asking one, and answering one."""
