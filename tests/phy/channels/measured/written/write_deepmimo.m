% Writes deepmimo.mat, with DeepMIMO-matlab on the path. The rays are made up: two base stations and four users, who
% have 3, 1, 0 and 2 paths.
1;
function angle = wrapTo360(angle)  % Octave lacks it.
    angle = mod(angle, 360);
end

rand('seed', 1);
folder = tempname();
mkdir(fullfile(folder, 'site'));
site = struct('carrier_freq', 3.5e9, 'transmit_power', 0, 'user_grids', [1, 1, 4], 'num_BS', 2, ...
              'doppler_available', 0, 'dual_polar_available', 0);
save(fullfile(folder, 'site', 'params.mat'), '-struct', 'site', '-v7');
counts = [3, 1, 0, 2];
for station = 1:2
    for user = 1:4
        % Phase, delay, power in dBm, four angles, and whether it is the line of sight.
        lowest = [0; 1e-6; -110; 0; 60; -60; 60; 0];
        widths = [360; 1e-6; 10; 90; 60; 120; 60; 0];
        rays.channels{user}.p = lowest + widths .* rand(8, counts(user));
    end
    rays.rx_locs = zeros(4, 5);
    rays.tx_loc = [0, 0, 6];
    save(fullfile(folder, 'site', sprintf('BS%d_UE_0-4.mat', station)), '-struct', 'rays', '-v7');
    neighbours = rays;
    save(fullfile(folder, 'site', sprintf('BS%d_BS.mat', station)), '-struct', 'neighbours', '-v7');
end

params = read_params('default_parameters.m');
params.dataset_folder = folder;
params.scenario = 'site';
params.active_BS = [1, 2];
params.active_user_last = 1;
params.num_ant_BS = [2, 1];
params.num_ant_UE = [1, 1];
params.generate_OFDM_channels = 0;
DeepMIMO_dataset = DeepMIMO_generator(params);
save('deepmimo.mat', 'DeepMIMO_dataset', '-v7');

% DeepMIMO's own response on 256 subcarriers, of which every eighth is kept.
params.active_BS = 2;
params.generate_OFDM_channels = 1;
params.activate_RX_filter = 0;
params.bandwidth = 7.68e-3;
params.num_OFDM = 256;
params.OFDM_sampling = 1 + (8:8:96);
DeepMIMO_dataset = DeepMIMO_generator(params);
save('deepmimo-response.mat', 'DeepMIMO_dataset', '-v7');
