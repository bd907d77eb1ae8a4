% Writes quadriga.mat, with QuaDRiGa by Fraunhofer HHI on the path: two base stations, and two users who move.
rand('seed', 1); randn('seed', 1);
l = qd_layout;
l.simpar.center_frequency = 3.5e9;
l.simpar.use_absolute_delays = 1;
l.simpar.show_progress_bars = 0;
l.no_tx = 2;
l.tx_position = [0, 300; 0, 0; 25, 25];
l.tx_array = qd_arrayant('ula2');
l.no_rx = 2;
for user = 1:2
    track = qd_track('linear', 0.06, user);
    track.name = sprintf('User%d', user);
    track.initial_position = [60 * user; 40; 1.5];
    track.interpolate_positions(70);
    l.rx_track(1, user) = track;
end
l.set_scenario('3GPP_38.901_RMa_LOS');
c = l.get_channels;
mat_save(c, 'quadriga.mat', '-v7');

% QuaDRiGa's own response of the second base station, [user antennas, antennas, subcarriers, snapshots, users].
offsets = [-96:8:-8, 8:8:96] / 256;
response = single(cat(5, fr(c(1, 2), 7.68e6, offsets), fr(c(2, 2), 7.68e6, offsets)));
save('quadriga-response.mat', 'response', '-v6');
